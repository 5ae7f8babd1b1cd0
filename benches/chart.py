"""The README's chart: floeberg against the fastest peer, as an SVG."""

from html import escape

# By the work and the shape of their rows.
HEADLINES = {
    ("plan_files(), selective", "spark"): "Planning a selective scan of 100,000 files",
    ("to_arrow(), no deletes", "4,000 files of 300"): "Reading 4,000 small files",
    ("append(), 2 million rows in 20 chunks", "30 partitions"): (
        "Appending 2 million rows to 30 partitions"
    ),
    ("upsert() of 12 rows", "8 files of 500,000, merge-on-read"): (
        "Upserting 12 rows into 4 million, merge-on-read"
    ),
    ("a delete of a fifth of the files", "100,000 files"): "Deleting a fifth of 100,000 files",
    ("rewrite_data_files", "4,000 files of 300"): "Compacting 4,000 small files",
}
WIDTH, LABELS, BARS, LINE = 720, 160, 340, 20


def draw(rows):
    shapes, y = [], 24

    def text(x, content, style=""):
        shapes.append(f'<text x="{x:.0f}" y="{y}" {style}>{escape(content)}</text>')

    for subject, title in HEADLINES.items():
        group = [r for r in rows if (r.work, r.shape) == subject and not r.unit]
        if not group:
            continue
        text(16, title, 'font-weight="600"')
        fastest = min(group, key=lambda row: row.theirs[0])
        bars = [(fastest.peer, fastest.theirs[0]), ("floeberg", fastest.ours[0])]
        for name, seconds in bars:
            y += LINE
            width = max(BARS * seconds / bars[0][1], 1)
            colour = "#1f77d0" if name == "floeberg" else "#a8b1bb"
            text(LABELS - 8, name, 'text-anchor="end"')
            shapes.append(
                f'<rect x="{LABELS}" y="{y - 12}" width="{width:.1f}" height="15" fill="{colour}"/>'
            )
            speedup = f", {bars[0][1] / seconds:.1f} times as fast" if name == "floeberg" else ""
            text(LABELS + width + 6, f"{1e3 * seconds:,.0f} ms{speedup}")
        y += LINE + 12
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y - 12}" '
        'font-family="sans-serif" font-size="13" fill="#1c2128">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
