"""Checks the optimizer on a range of random TorchScript programs."""

import argparse
import json
import sys
from collections import Counter

from script_programs.check import check, outcomes, pipelines, transform
from script_programs.generate import generate
from script_programs.shrink import listing, shrink


def main():
    parser = argparse.ArgumentParser(prog="python -m script_programs", description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="the number of seeds")
    parser.add_argument("--pipeline", action="append", choices=pipelines(), help="default: all")
    parser.add_argument("--show", action="store_true", help="explain the first seed instead")
    parser.add_argument("--json", action="store_true", help="print the first seed's file instead")
    arguments = parser.parse_args()
    names = arguments.pipeline or list(pipelines())
    if arguments.json:
        return print(json.dumps(generate(arguments.start)))
    if arguments.show:
        return explain(generate(arguments.start), names)
    return survey(range(arguments.start, arguments.start + arguments.count), names)


def failure(document, expected, name, rules):
    try:
        rules.update(check(document, expected, name))
    except Exception as error:
        return error
    return None


def survey(seeds, names):
    """Print each failure and the totals, and return whether there was a failure."""
    totals, rules = Counter(), Counter()
    for seed in seeds:
        document = generate(seed)
        expected = outcomes(document)
        totals.update("fail" if o.failed else "raise" if o.raised else "return" for o in expected)
        for name in names:
            if error := failure(document, expected, name, rules):
                totals["wrong"] += 1
                print(f"seed {seed}: {name}: {type(error).__name__}: {error!s:.200}", flush=True)
    for rule, count in rules.most_common():
        print(f"{count:8}  {rule}")
    print(
        f"{len(seeds)} programs; {totals['return']} runs return, {totals['raise']} raise and "
        f"{totals['fail']} stop at an operator; {totals['wrong']} failures"
    )
    return bool(totals["wrong"])


def explain(document, names):
    """Print the program before and after, cut down to what it takes to fail if it does."""

    def kind(document, name):
        error = failure(document, outcomes(document), name, Counter())
        return error and (type(error), str(error)[:7])

    name = next((name for name in names if kind(document, name)), names[0])
    if fault := kind(document, name):
        document = shrink(document, lambda smaller: kind(smaller, name) == fault)
    print(*listing(document), f"\nafter {name}:", sep="\n")
    result, rules = transform(document, pipelines()[name].config)
    print(*listing(result), dict(rules), sep="\n")
    print(failure(document, outcomes(document), name, Counter()) or "no failure")
    return bool(fault)


if __name__ == "__main__":
    sys.exit(main())
