"""Check the engine against transformers on this machine's device. Nothing is downloaded."""

from argparse import ArgumentParser, Namespace

from absa_engine.cli import options
from absa_engine.terminal_output import markdown

_HEADER = ["model", "dtype", "logit error", "allowed", "token gap", "same rows", "verdict"]


def add_arguments(parser: ArgumentParser) -> None:
    options.add_group(parser, "model", {name: options.MODEL[name] for name in ("device", "graphs")})


def run(arguments: Namespace) -> int:
    """The exit status is 1 if anything is wrong."""
    from absa_engine.backends.devices import resolve_device
    from absa_engine.benchmarking.check import check

    device = resolve_device(arguments.device)
    findings = list(check(device, graphs=bool(arguments.graphs)))
    rows = [
        [
            one.family,
            one.dtype,
            *(f"{value:.1e}" for value in (one.logit_error, one.allowed_error, one.token_gap)),
            f"{one.same_rows} of {one.rows}",
            "right" if one.is_right else "WRONG",
        ]
        for one in findings
    ]
    print(f"On {device}, in standard deviations of the logits:\n\n{markdown(_HEADER, rows)}")
    return int(not all(one.is_right for one in findings))
