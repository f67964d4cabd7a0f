"""Builds dist/lambda.zip: the package and its dependencies, for the runtime that serverless.yml names."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from psmdb_reconciler.sandbox.processes import program

ROOT = Path(__file__).resolve().parents[2]
# Lambda never loads the asyncio client, the web server, or what only doctor -f and report need.
UNUSED = ("bin", "kubernetes/aio", "waitress", "pathspec", "psutil", "jinja2", "markupsafe")
AWS_SERVICES = {"eks", "events", "secretsmanager", "sqs", "sts"}


def build(output: Path) -> None:
    runtime = yaml.load((ROOT / "serverless.yml").read_bytes(), yaml.BaseLoader)["provider"]["runtime"]
    # Lambda cannot cache bytecode, and only its own version of Python makes any that it will use.
    python = program(runtime, (f"python {runtime.removeprefix('python')}.*", "pip"))
    with TemporaryDirectory() as directory:
        target = Path(directory)
        platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_28", "_2_34")]
        install = ["install", "--quiet", "--no-compile", "--only-binary=:all:", f"--target={target}", *platforms]
        subprocess.run(
            [python, "-m", "pip", *install, f"--constraint={ROOT}/infra/pins.txt", f"{ROOT}[aws]"], check=True
        )
        other_services = [path for path in target.glob("botocore/data/*/") if path.name not in AWS_SERVICES]
        for path in (*(target / name for name in UNUSED), *other_services):
            shutil.rmtree(path, ignore_errors=True)
        subprocess.run(
            [python, "-m", "compileall", "-q", "-j0", "--invalidation-mode=unchecked-hash", target], check=True
        )
        unpacked = sum(path.stat().st_size for path in target.rglob("*"))
        shutil.make_archive(str(output.with_suffix("")), "zip", target)
    print(f"{output}: {output.stat().st_size >> 20} MiB, {unpacked >> 20} MiB unpacked (Lambda's limit is 250)")


if __name__ == "__main__":
    build(ROOT / "dist" / "lambda.zip")
