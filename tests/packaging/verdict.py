def require(holds: bool, claim: str, evidence: object = "") -> None:
    """Prints the claim if it holds, and otherwise exits with the evidence against it."""
    if not holds:
        raise SystemExit(f"FAILED  {claim}\n{evidence}")
    print(f"ok      {claim}", flush=True)
