"""Describes the topologies and servers that a test was waiting for, when the wait times out."""

from servers import Server

from rainband.actors import Handle, Simulation

LOG_TAIL = 3000  # characters


def last_status(frames):
    """Reports on each handle, simulation and server that is a local variable of these frames."""
    found = {}
    for frame in frames:
        for name, value in list(frame.f_locals.items()):
            if issubclass(type(value), Handle | Simulation | Server):  # a mock is none of them
                found.setdefault(id(value), (name, value))
    return "\n".join(f"{name}: {_describe(value)}" for name, value in found.values())


def _describe(subject):
    try:
        return _server(subject) if isinstance(subject, Server) else _topology(subject.status())
    except Exception as error:  # which must not hide the timeout
        return f"has no status ({error!r})"


def _server(server):
    code = server.process.poll()
    state = "is running" if code is None else f"has exited with {code}"
    log = (server.folder / "server.log").read_text(errors="replace")[-LOG_TAIL:]
    return f"{server.command[0]} {state}. Its log ends:\n{log}"


def _topology(status):
    lines = [f"{status.name!r} is {status.state}. {status.failure or ''}"]
    lines.append(f"  {status.checkpoints}")
    for task in status.tasks.values():
        facts = ("restarts", "last_death", "pending", "problem", "call")
        shown = [f"{fact}={getattr(task, fact)!r}" for fact in facts if getattr(task, fact)]
        lines.append(f"  task {task.id} of {task.component!r}: {task.counts} {' '.join(shown)}")
    return "\n".join(lines)
