"""`mammofed demo` and `mammofed simulate`."""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mammofed.common import terminal

app = terminal.commands()


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="The result folder. Default: mammofed-demo.")] = None,
) -> None:
    """Run a study across three synthetic hospitals. Needs no data."""
    from mammofed.server.results import FILES, require_free, write_result
    from mammofed.server.simulation.demo import demo

    names = (Path("mammofed-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
    out = out or next(name for name in names if not name.exists())
    require_free(out, (*FILES, "synthetic-data"))
    result = demo(out / "synthetic-data")
    write_result(result, out)
    _summarise(result.metrics(), out)


@app.command()
def simulate(
    data: Annotated[list[Path], Argument(help="One data set to divide, or one for each site.")],
    out: Annotated[Path, Option(help="The result folder.")],
    study: Annotated[Path | None, Option(help="A study.toml. Flags override it.")] = None,
    model: Annotated[str | None, Option(help="A name from `mammofed models`.")] = None,
    task: Annotated[str | None, Option(help="malignancy, abnormality or density.")] = None,
    sites: Annotated[int | None, Option(help="Sites to divide one data set into.")] = None,
    partition: Annotated[
        str | None, Option(help="iid, label, size, density, site or scanner.")
    ] = None,
    epsilon: Annotated[float | None, Option(help="Train under differential privacy.")] = None,
    external: Annotated[
        list[Path] | None, Option(help="A data set that is only tested on. May be repeated.")
    ] = None,
    compare: Annotated[bool, Option("--compare", help="Add pooled and single-site fits.")] = False,
    leave_one_out: Annotated[
        bool, Option("--leave-one-out", help="Also fit without each site, and test there.")
    ] = False,
    seed: Annotated[int | None, Option(help="Fixes the splits and training.")] = None,
    engine: Annotated[str | None, Option(help="local or ray.")] = None,
) -> None:
    """Train and evaluate across simulated hospitals."""
    from mammofed.server.simulation import api

    run = api.simulate(
        data,
        out,
        study=study,
        model=model,
        task=task,
        sites=sites,
        partition=partition,
        epsilon=epsilon,
        external=external or (),
        compare=compare or None,
        leave_one_out=leave_one_out or None,
        seed=seed,
        engine=engine,
    )
    _summarise(run.metrics, out)


def _summarise(found: dict[str, Any], out: Path) -> None:
    titles = {
        "federated": "Federated",
        "noisy": "With noise",
        "pooled": "Pooled",
        "single_site": "Sites alone (mean)",
        "external": "External",
    }
    for key, title in titles.items():
        if "auc" in (figures := found.get(key, {})):
            low, high = figures["auc_ci"]
            print(f"{title:19} test AUC {figures['auc']:.3f} (95% interval {low:.3f}-{high:.3f})")
    print(f"Report: {out / 'report.html'}")
