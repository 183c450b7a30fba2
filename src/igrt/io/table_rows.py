"""Recognition of the rows of a table that are not data: units, summaries and comments."""

import re

type Row = tuple[int, list[str]]
"""The line number and the cells."""

_UNIT_PATTERN = re.compile(
    r"|[(\[].*[)\]]|units?:?|einheit|unit\ws?|(in )?(-|%|°|#|id|no\.?|name|[mcµ]?m\^?[23²³]?|cc|ml|m?s|secs?|"
    r"(milli)?seconds|min|days|years|deg(rees)?|rad|m?v|volts?|hz|px|pixels?|c?gy|hu|db|a\.? ?u\.?|arb\.?( units)?|"
    r"percent|ratio|rel(\.|ative)?( to water)?|dice|dsc|score|(unit|dimension)less|k?g ?/ ?(cc|ml|c?m\^?.))",
    re.IGNORECASE,
)
_STATISTICS = (
    r"means?|averages?|avg|median[ae]?|totals?|totale|subtotal|sum|summary|overall|count|variance|range|iqr|quartiles?|"
    r"percentile|minimum|maximum|std|(std?|stand|standard) ?(dev(iation)?|err(or)?)( ?[sp])?|95 ?ci|ci ?95|"
    r"p value|t ?test|confidence interval|"
    r"mittel(wert)?|durchschnitt|summe|gesamt(ergebnis)?|anzahl|stabw( [sn])?|standardabweichung|"
    r"moyenne|médiane|somme|[ée]cart ?type|m[ée]dia|promedio|suma|somma|desviación (estándar|típica)|"
    r"deviazione standard|desvio padrão|gemiddelde|totaal|standaarddeviatie"
)
_ABBREVIATIONS = r"max|min|s ?d|s ?e|sem|n|ci|cv|var|mw|q[13]|all"
_QUALIFIERS = r"grand|group|cohort|pooled|of|over|and|lower|upper|patients|cases|observers|dice|dsc|scores?|values?|\d+"
_TERMS = f"{_STATISTICS}|{_ABBREVIATIONS}|{_QUALIFIERS}"
_SUMMARY_PATTERN = re.compile(rf"(({_TERMS}) ){{0,3}}({_STATISTICS}|all (patients|cases))( ({_TERMS})){{0,4}}")
_ABBREVIATION_PATTERN = re.compile(rf"({_ABBREVIATIONS})( ({_ABBREVIATIONS}))?")


def split_words(text: str) -> list[str]:
    """Return the words and numbers of ``text``, case-folded and without punctuation."""
    return re.findall(r"[^\W_]+", text.casefold())


def is_unit_row(cells: list[str]) -> bool:
    """Return whether ``cells``, which are directly below the headings, are units such as ``mm`` or ``[s]``."""
    return all(_UNIT_PATTERN.fullmatch(cell) for cell in cells)


def is_summary_abbreviation(cell: str) -> bool:
    """Return whether ``cell`` is a label such as "Max" or "SD", which can also be a name or initials."""
    return _ABBREVIATION_PATTERN.fullmatch(" ".join(split_words(cell))) is not None


def drop_summary_rows(rows: list[Row], label_column_count: int = 1) -> list[Row]:
    """Return ``rows`` without those labelled as a statistic in one of the first ``label_column_count`` columns.

    A row labelled with an abbreviation is dropped only if it continues a block of summaries.
    """
    summary_indices: set[int] = set()
    for column in range(label_column_count):
        labels = [cells[column] if column < len(cells) else "" for _, cells in rows]
        if column and len(set(labels)) == 1:  # a constant describes the data, as in a column "Statistic"
            continue
        summary_labels = _find_summary_labels(set(labels))
        if not summary_labels:
            continue
        for index, label in enumerate(labels):
            if label in summary_labels or (
                index - 1 in summary_indices
                and is_summary_abbreviation(label)
                and label not in labels[index + 1 : index + 2]
                and _has_same_group(rows[index][1][:column], rows[index - 1][1])
            ):
                summary_indices.add(index)
    return [row for index, row in enumerate(rows) if index not in summary_indices]


def _find_summary_labels(labels: set[str]) -> set[str]:
    """Return the names of statistics in ``labels``, and Excel's subtotal labels such as "Ann Average"."""
    summary_labels = set()
    for label in filter(re.compile(r"[^\W\d]{2}|\w\.\w\.").search, labels):
        group, _, suffix = label.rpartition(" ")
        text = suffix if group in labels else re.sub(r"(?<=\w) *\(.*\)", "", label)
        if _SUMMARY_PATTERN.fullmatch(" ".join(split_words(text))):
            summary_labels.add(label)
    return summary_labels


def _has_same_group(leading_cells: list[str], previous_cells: list[str]) -> bool:
    return all(cell in ("", previous) for cell, previous in zip(leading_cells, previous_cells, strict=False))
