"""Writes TextGrids as Praat does, without the library that reads them."""

import re


def textgrid(tiers, short=False):
    end = max(intervals[-1].end for intervals in tiers.values())
    lines = ["xmin = 0", f"xmax = {end}", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, intervals) in enumerate(tiers.items(), 1):
        lines += [f"    item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"']
        lines += ["xmin = 0", f"xmax = {end}", f"intervals: size = {len(intervals)}"]
        for index, (label, start, stop) in enumerate(intervals, 1):
            quoted = label.replace('"', '""')
            lines += [f"intervals [{index}]:", f"xmin = {start}", f"xmax = {stop}"]
            lines += [f'text = "{quoted}"']
    if short:
        lines = [re.sub(r"^.*?(= |\? )", "", line) for line in lines if not line.endswith(":")]
    body = "".join(line + ("\n" if short else " \n") for line in lines)
    return f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{body}'
