"""`freshrl export`: write a run's policy as ONNX."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from freshrl.cli.arguments import RunDirectory
from freshrl.cli.results import PolicyName


def export_policy(
    run_directory: RunDirectory,
    path: Annotated[Path, Argument(metavar="FILE.onnx", help="The file to write.")],
    policy: Annotated[
        PolicyName, Option("--policy", help="The best policy, the last policy, or the FNN alone.")
    ] = PolicyName.BEST,
) -> None:
    """Write a policy as ONNX, with its preprocessing."""
    from freshrl.runs.location import RunLocation

    location = RunLocation.from_directory(run_directory)
    manifest = location.read_manifest()
    # Imported here so that a wrong directory is reported without the delay of loading torch.
    from freshrl.inference.onnx_export import export_onnx
    from freshrl.inference.policy import Policy

    export_onnx(Policy.load(manifest, location.open_store(), policy.value), path)
    print(f"Wrote {path}")
