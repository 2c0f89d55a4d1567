#!/usr/bin/env python3
"""Draws CPU and memory as shares of Rig's, from the yardstick's samples: plot.py SAMPLES.json > docs/benchmarks.svg"""

import json
import sys
from pathlib import Path
from statistics import median

BARS = [("rolecast", "Rolecast", "#2563eb"), ("floor", "a bare loop", "#9ca3af")]
PANELS = [("cpu_ms", "CPU time"), ("rss_mib", "Peak memory")]
WIDTH, ROW, TOP = 260, 38, 34


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text())
    workloads = list(dict.fromkeys(result["workload"] for result in results))
    bottom = TOP + ROW * len(workloads)

    def best(workload: str, driver: str, metric: str) -> float:
        own = [r["samples"] for r in results if r["workload"] == workload and r["driver"].startswith(driver)]
        return min(median(float(sample[metric]) for sample in samples) for samples in own)

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for panel, (metric, title) in enumerate(PANELS):
        left = 70 + panel * (WIDTH + 60)
        parts.append(f'<text x="{left}" y="20" font-weight="bold">{title}</text>')
        parts.append(f'<text x="{left + WIDTH}" y="20" text-anchor="middle">Rig = 1</text>')
        parts.append(f'<path d="M{left + WIDTH} {TOP - 6}V{bottom - 4}" stroke="#111" stroke-dasharray="3"/>')
        for row, workload in enumerate(workloads):
            for bar, (driver, _, colour) in enumerate(BARS):
                share, y = best(workload, driver, metric) / best(workload, "rig", metric), TOP + row * ROW + bar * 14
                parts.append(f'<rect x="{left}" y="{y}" width="{share * WIDTH:.0f}" height="12" fill="{colour}"/>')
                parts.append(f'<text x="{left + share * WIDTH + 4:.0f}" y="{y + 10}" font-size="11">{share:.2f}</text>')
    parts += [f'<text x="10" y="{TOP + row * ROW + 17}">{name}</text>' for row, name in enumerate(workloads)]
    for at, (_, label, colour) in enumerate(BARS):
        parts.append(f'<rect x="{70 + at * 110}" y="{bottom + 2}" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{88 + at * 110}" y="{bottom + 13}">{label}</text>')
    size = f'width="690" height="{bottom + 26}" font-family="sans-serif" font-size="13"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
