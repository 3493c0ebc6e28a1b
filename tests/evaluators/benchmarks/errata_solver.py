"""Answers an errata question from the documents and the question alone, as guide.md tells a reader to."""

import re
import statistics
from datetime import datetime

MONTH = r"[A-Z][a-z]+ \d{4}"
GOOD = r"\b(grain|timber|coal|wool|salt|copper|sugar|cotton|cement|paper|glass|rubber)\b"
TABLE = re.compile(
    r"^(?:Table (\d+)|Review of \d+)\. Exports of (\w+)\n\n\(In tonnes\)\n\n((?:\|.*\n)+)", re.M
)
OPERATIONS = {"sum": sum, "arithmetic mean": statistics.fmean, "geometric mean": statistics.geometric_mean}


def month(text):
    day = datetime.strptime(text, "%B %Y")
    return day.year * 12 + day.month


def cells(line):
    return [cell.strip() for cell in line.strip("|").split("|")]


class Reader:
    def __init__(self, files):
        texts = [path.read_text() for name, path in files if name != "guide.md"]
        self.first_name, self.port_of_table, self.goods = {}, {}, set()
        # By port, good and month: (issue, value, whether it is in a monthly table).
        self.prints = {}
        self.notices = {}
        for text in sorted(texts, key=lambda text: month(re.search(MONTH, text)[0])):
            issue = month(re.search(MONTH, text)[0])
            for old, new in re.findall(r"the port of (\w+) is renamed (\w+)", text):
                self.first_name[new] = old
            for number, name, body in TABLE.findall(text):
                self._read_table(issue, number, self.first_name.setdefault(name, name), body)
            for number, sentence in re.findall(r"^Notice (\d+)\. (.*)$", text, re.M):
                self.notices[number] = issue, sentence
        self.corrections, self.sequels = {}, {}
        for number, (issue, sentence) in self.notices.items():
            self._read_notice(number, issue, sentence)

    def _read_table(self, issue, number, port, body):
        self.port_of_table[issue, number] = port
        header, _, *rows = map(cells, body.splitlines())
        self.goods |= {good.lower() for good in header[1:]}
        for name, *values in rows:
            for good, value in zip(header[1:], values, strict=True):
                printed = issue, int(re.sub(r"\D", "", value)), bool(number)
                self.prints.setdefault((port, good.lower(), month(name)), []).append(printed)

    def _read_notice(self, number, issue, sentence):
        if about := re.match(r"Notice (\d+)", sentence):
            self.sequels.setdefault(about[1], []).append((issue, "reinstated" in sentence))
            return
        if "renamed" in sentence:
            return
        if cited := re.search(rf"the port in Table (\d+) of the issue of ({MONTH})", sentence):
            port, sentence = self.port_of_table[month(cited[2]), cited[1]], sentence.replace(cited[0], "")
        else:
            [port] = [
                self.first_name[word] for word in re.findall(r"\w+", sentence) if word in self.first_name
            ]
        months, goods = [month(each) for each in re.findall(MONTH, sentence)], re.findall(GOOD, sentence)
        amount = int(re.sub(r"\D", "", re.sub(MONTH, "", sentence)) or 0)
        for good, other in zip(goods, reversed(goods), strict=True):
            for each in range(months[0], months[-1] + 1):
                change = number, issue, sentence, amount, (port, other, each)
                self.corrections.setdefault((port, good, each), []).append(change)

    def first_print(self, figure, date):
        return self.prints[figure][0][1]

    def last_print(self, figure, date):
        return [value for issue, value, _ in self.prints[figure] if issue <= date][-1]

    def settled(self, figure, date):
        return [value for issue, value, is_monthly in self.prints[figure] if issue <= date and is_monthly][1]

    def careful(self, figure, date):
        value = self.settled(figure, date)
        for number, issue, sentence, amount, other in self.corrections.get(figure, ()):
            standing = [True, *(counts for when, counts in self.sequels.get(number, ()) if when <= date)]
            if issue > date or not standing[-1]:
                continue
            if other != figure:
                value = self.settled(other, date)
            elif re.search("loads of|multiplied", sentence):
                value *= amount
            elif re.search("understated|raised|added to", sentence):
                value += amount
            elif re.search("overstated|lowered|taken from", sentence):
                value -= amount
            else:
                value = amount
        return value

    def answer(self, question, way):
        opening, *steps, last = question.splitlines()
        date = month(dated[0]) if (dated := re.search(MONTH, opening)) else 10**9
        picked = {}

        def part(text):
            if earlier := re.fullmatch(r"the \w+ from step (\d+)", text):
                return picked[int(earlier[1])]
            return month(text) if re.fullmatch(MONTH, text) else text

        def span(text):
            if following := re.fullmatch(r"the (\d+) months that directly follow (.*)", text):
                return [part(following[2]) + 1 + count for count in range(int(following[1]))]
            first, final = map(month, re.findall(MONTH, text))
            return range(first, final + 1)

        for number, step in enumerate(steps, 1):
            if found := re.search(
                r"Of (the months .*), take the one in which (.*) exported .* of (.*)\.", step
            ):
                options = {each: (part(found[2]), part(found[3]), each) for each in span(found[1])}
            elif found := re.search(r"the good of which (.*) exported the most tonnes in (.*)\.", step):
                options = {each: (part(found[1]), each, part(found[2])) for each in sorted(self.goods)}
            else:
                found = re.search(r"Of (.*), take the port that exported .* of (.*) in (.*)\.", step)
                options = {
                    each: (each, part(found[2]), part(found[3])) for each in re.split(", | and ", found[1])
                }
            picked[number] = max((way(figure, date), option) for option, figure in options.items())[1]
        good, port = (rf"(the {name} from step \d+|\w+)" for name in ("good", "port"))
        found = re.match(
            rf"What is the (.*) of the monthly exports of {good} from {port} over (.*), in", last
        )
        result = OPERATIONS[found[1]](
            [way((part(found[3]), part(found[2]), each), date) for each in span(found[4])]
        )
        return f"{result:.2f}" if "two decimals" in last else str(result)
