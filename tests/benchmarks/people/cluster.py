"""Ten thousand members online, on three processes over PostgreSQL."""

from tests.benchmarks.people import online
from tests.support.postgres import running_postgres


async def main():
    print(online.HEADING)
    with running_postgres(is_durable=True) as server:
        postmaster = int((server.folder / "data/postmaster.pid").read_text().split()[0])
        flags = [f"--database={server.new_database()}"]
        await online.measure(10_000, processes=3, flags=flags, others=[postmaster])
