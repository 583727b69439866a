"""`mammofed demo` and `mammofed simulate`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mammofed.common import terminal

if TYPE_CHECKING:
    from mammofed.server.results import Result

app = terminal.commands()


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="The result folder. Default: mammofed-demo.")] = None,
) -> None:
    """Run a study across three synthetic hospitals. Needs no data."""
    from mammofed.server.results import FILES, require_free
    from mammofed.server.simulation.demo import demo

    names = (Path("mammofed-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
    out = out or next(name for name in names if not name.exists())
    require_free(out, (*FILES, "synthetic-data"))
    _finish(demo(out / "synthetic-data"), out)


@app.command()
def simulate(
    data: Annotated[list[Path], Argument(help="One data set to divide, or one for each site.")],
    out: Annotated[Path, Option(help="The result folder.")],
    study: Annotated[Path | None, Option(help="A study.toml. Flags override it.")] = None,
    model: Annotated[str | None, Option(help="A name from `mammofed models`.")] = None,
    task: Annotated[str | None, Option(help="malignancy, abnormality or density.")] = None,
    sites: Annotated[int | None, Option(help="Sites to divide one data set into.")] = None,
    partition: Annotated[str | None, Option(help="How patients are dealt to sites.")] = None,
    epsilon: Annotated[float | None, Option(help="Train under differential privacy.")] = None,
    compare: Annotated[bool, Option("--compare", help="Add pooled and single-site fits.")] = False,
    seed: Annotated[int | None, Option(help="Fixes the splits and training.")] = None,
) -> None:
    """Train and evaluate across simulated hospitals."""
    from mammofed.common.settings import load_settings

    simulation = {"sites": sites, "partition": partition, "compare": compare or None}
    settings = load_settings(
        study,
        model=model,
        task=task,
        seed=seed,
        privacy={"epsilon": epsilon},
        simulation=simulation,
    )

    from mammofed.server.results import require_free
    from mammofed.server.simulation.simulate import simulate

    require_free(out)
    _finish(simulate(data, settings), out)


def _finish(result: "Result", out: Path) -> None:
    from mammofed.server.results import write_result

    write_result(result, out)
    found = result.metrics()
    titles = {
        "federated": "Federated",
        "noisy": "With noise",
        "pooled": "Pooled",
        "single_site": "Sites alone (mean)",
    }
    for key, title in titles.items():
        if "auc" in (figures := found.get(key, {})):
            low, high = figures["auc_ci"]
            print(f"{title:19} test AUC {figures['auc']:.3f} (95% interval {low:.3f}-{high:.3f})")
    print(f"Report: {out / 'report.html'}")
