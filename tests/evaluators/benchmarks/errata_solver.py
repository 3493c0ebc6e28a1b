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
        self.corrections, self.sequels, self.named = {}, {}, {}
        # By the number of a misdated notice: the amendment's issue, and the figures before and after it.
        self.amendments = {}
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
        if amended := re.match(r"Notice (\d+) .* (\d) years? (earlier|later)", sentence):
            self._read_amendment(amended[1], issue, int(amended[2]) * (12 if amended[3] == "later" else -12))
            return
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
                self.named[number] = port, good, each

    def _read_amendment(self, number, issue, months):
        named = port, good, wrong = self.named[number]
        meant = port, good, wrong + months
        self.amendments[number] = issue, named, meant
        [change] = [each for each in self.corrections[named] if each[0] == number]
        self.corrections[meant] = sorted([*self.corrections.get(meant, ()), (*change[:-1], meant)])

    def first_print(self, figure, date):
        return self.prints[figure][0][1]

    def last_print(self, figure, date):
        return [value for issue, value, _ in self.prints[figure] if issue <= date][-1]

    def settled(self, figure, date):
        return [value for issue, value, is_monthly in self.prints[figure] if issue <= date and is_monthly][1]

    def careful(self, figure, date, missed=()):
        value = self.settled(figure, date)
        for number, issue, sentence, amount, other in self.corrections.get(figure, ()):
            standing = [True, *(counts for when, counts in self.sequels.get(number, ()) if when <= date)]
            amended, named, meant = self.amendments.get(number, (0, figure, figure))
            is_about_it = figure == (meant if amended <= date else named)
            if issue > date or not standing[-1] or not is_about_it or number in missed:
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

    def answers_following_leads(self, question):
        """The answer after each pass of a reader who sees only the notices that name a figure in hand."""
        missed, visited, answers = set(self.amendments), set(), []

        def way(figure, date):
            visited.add(figure)
            return self.careful(figure, date, missed)

        while True:
            answers.append(self.answer(question, way))
            if not (met := {number for number in missed if self.amendments[number][1] in visited}):
                return answers
            missed -= met

    def answer(self, question, way):
        opening, *steps = question.splitlines()
        date = month(dated[0]) if (dated := re.search(MONTH, opening)) else 10**9
        picked, value = {}, 0
        for number, step in enumerate(steps, 1):
            start = month(re.search(MONTH, step)[0])
            if divided := re.search(rf"Divide the figure from step {number - 1} by (\d+)", step):
                start += value % int(divided[1])
            step = re.sub(r"the (?:good|port) from step (\d+)", lambda earlier: picked[int(earlier[1])], step)
            if found := re.search(r"(\w+) from (\w+) (?:in|over) the (\d+) months that begin with", step):
                options = {count: (found[2], found[1], start + count) for count in range(int(found[3]))}
            elif found := re.search(r"the good of which (\w+) exported most", step):
                options = {each: (found[1], each, start) for each in sorted(self.goods)}
            else:
                found = re.search(r"Of (.*), take the port that exported most of (\w+)", step)
                options = {each: (each, found[2], start) for each in re.split(", | and ", found[1])}
            values = {option: way(figure, date) for option, figure in options.items()}
            picked[number] = max(values, key=values.get)
            value = values[picked[number]]
        result = OPERATIONS[re.search("What is the (.*) of the monthly", step)[1]](values.values())
        return f"{result:.2f}" if "two decimals" in step else str(result)
