"""Open a model so that it leaves the machine's other cores to the user's work."""

from pathlib import Path
from typing import Any

import onnxruntime


def open_model(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # It would keep what the longest utterance needed.
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
