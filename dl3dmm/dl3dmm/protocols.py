"""The two ways of doing each step: our default, and that of Ferrari et al., arXiv 2008.12046."""

PROTOCOLS = ("default", "paper")


def is_paper(protocol: str) -> bool:
    if protocol not in PROTOCOLS:
        raise ValueError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    return protocol == "paper"
