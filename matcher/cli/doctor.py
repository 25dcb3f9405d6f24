"""`matcher doctor`. It exits with 1 when it finds something wrong."""

from typer import Exit

from matcher.cli.options import AsJson, DeviceName, Model
from matcher.cli.output import print_json, print_table
from matcher.evaluation.doctor import diagnose


def doctor(model: Model = None, device: DeviceName = "auto", as_json: AsJson = False) -> None:
    """Check the install: versions, where each operator runs, parity with the CPU, and latency."""
    result = diagnose(model, device)
    if as_json:
        print_json(result)
    else:
        rows = [*result.versions.items(), ("NVIDIA driver", "found" if result.driver else "none")]
        rows.append(("device", result.device or "did not load"))
        if result.adapter:
            rows.append(("adapter", result.adapter))
        for provider, counts in result.operators.items():
            rows.append((provider, ", ".join(f"{count} {name}" for name, count in counts.items())))
        if result.parity is not None:
            rows.append(("CPU and GPU plans differ by", f"{result.parity:.1e}"))
        rows += [(f"10 turns × 100, {case}", f"{ms:.2f} ms") for case, ms in result.latency_ms.items()]
        print_table(("check", "result"), rows + [("note", note) for note in result.notes])
        print("\n".join(f"Problem: {problem}" for problem in result.problems) or "All is well.")
    raise Exit(bool(result.problems))
