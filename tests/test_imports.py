from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_any_path():
    """Late imports and those for type checking count too."""
    graph = grimp.build_graph("buzz_agents", "buzz_core", "buzz_tui", "relay", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)
