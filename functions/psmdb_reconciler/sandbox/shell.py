"""The script that points a second terminal at the sandbox."""

import shlex
import sysconfig
from pathlib import Path

from .control_plane import ControlPlane
from .processes import KUBECTL, program


def write_shell_setup(plane: ControlPlane) -> Path:
    """Returns a file for a POSIX shell to source. It goes with the sandbox, and so does kubectl's cache."""
    programs = f"{Path(program('kubectl', KUBECTL)).parent}:{sysconfig.get_path('scripts')}"
    lines = [
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f"export KUBECACHEDIR={shlex.quote(str(plane.directory / 'kubectl-cache'))}",
        f'export PATH={shlex.quote(programs)}:"$PATH"',
        f"cd {shlex.quote(str(Path.cwd()))}",
    ]
    script = plane.directory / "env.sh"
    script.write_text("".join(f"{line}\n" for line in lines))
    return script
