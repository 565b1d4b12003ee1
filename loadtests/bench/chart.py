"""The encode figures as an SVG bar chart."""

from . import library
from .library import Figures

_LABELS, _PANEL, _BARS, _ROW, _TOP = 90, 270, 150, 36, 58
_TITLE = "Encoding on one core, MB/s: tokmap (blue) and the fastest peer"
_OURS, _THEIRS = "#0b6bcb", "#9aa5b1"


def draw(figures: Figures) -> str:
    fastest = max(max(each[name]["encode"].values()) for each in figures.values() for name in library.CORPORA)
    shapes = [f'<text x="8" y="20" font-size="14" font-weight="bold">{_TITLE}</text>']
    for column, name in enumerate(library.CORPORA):
        left = _LABELS + column * _PANEL
        shapes.append(f'<text x="{left}" y="{_TOP - 12}" font-weight="bold">{name.capitalize()}</text>')
        for row, (model, each) in enumerate(figures.items()):
            speeds, top = each[name]["encode"], _TOP + row * _ROW
            peer = library.fastest_peer(speeds)
            if column == 0:
                shapes.append(f'<text x="8" y="{top + 18}">{model}</text>')
            for y, speed, colour, label in (
                (top, speeds["tokmap"], _OURS, ""),
                (top + 14, speeds[peer], _THEIRS, peer),
            ):
                width = _BARS * speed / fastest
                shapes.append(f'<rect x="{left}" y="{y}" width="{width:.1f}" height="12" fill="{colour}"/>')
                shapes.append(f'<text x="{left + width + 4:.1f}" y="{y + 10}">{speed:.0f} {label}</text>')
    size = f'width="{_LABELS + len(library.CORPORA) * _PANEL}" height="{_TOP + len(figures) * _ROW}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
