"""Rewrites what `date` prints in other languages and formats, so that dateutil can read it."""

import re

# In German, French, Spanish, Italian, Portuguese, Dutch, Swedish, Danish, Polish and Russian.
_OTHER_NAMES = {
    "Jan": "jän janv ene gen sty янв",
    "Feb": "févr fev lut фев",
    "Mar": "mär mars mrt мар",
    "Apr": "avril avr abr kwi апр",
    "May": "mai mag mei maj мая май",
    "Jun": "juin giu cze июн",
    "Jul": "juil lug lip июл",
    "Aug": "août ago sie авг",
    "Sep": "sept set wrz сен",
    "Oct": "okt ott out paź окт",
    "Nov": "lis ноя",
    "Dec": "dez déc dic gru дек",
}
_MONTHS = {
    name: month for month, names in _OTHER_NAMES.items() for name in (month.lower(), *names.split())
}

# The weekday is dropped: it may be a month's name, as `mar` is.
_WEEKDAY_FIRST = re.compile(r"(?:[^\W\d]+\.?,? )?(\d\d?)\.? ([^\W\d]+)\.?,? (.*)")
_EAST_ASIAN = re.compile(r"(\d{4})年 ?(\d\d?)月 ?(\d\d?)日(?: .曜日| 星期.)?")
_EAST_ASIAN_CLOCK = re.compile(r" (\d\d)[時时](\d\d)分(\d\d)秒")
_FILE_NAME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)[-_T](\d\d)[-:]?(\d\d)[-:]?(\d\d)(?!\d)")


def respell(text: str) -> str:
    if (date := _WEEKDAY_FIRST.fullmatch(text)) and (month := _MONTHS.get(date[2].lower())):
        return f"{date[1]} {month} {date[3].replace(', ', ' ')}"
    if "年" in text:
        return _EAST_ASIAN_CLOCK.sub(r" \1:\2:\3", _EAST_ASIAN.sub(r"\1-\2-\3", text))
    if date := _FILE_NAME.match(text):
        return "{}-{}-{} {}:{}:{}".format(*date.groups()) + text[date.end() :]
    return text
