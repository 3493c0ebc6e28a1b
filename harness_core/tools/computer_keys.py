"""Converts key names, in the styles of xdotool, pyautogui and browsers, to X11 keysyms."""

import string

from harness_core.errors import nearest
from harness_core.tools import Refused

_NAMES = {
    0x0020: "space spacebar",
    0xFF08: "backspace",
    0xFF09: "tab",
    0xFF0D: "enter return",
    0xFF13: "pause",
    0xFF1B: "escape esc",
    0xFF50: "home",
    0xFF51: "left arrowleft",
    0xFF52: "up arrowup",
    0xFF53: "right arrowright",
    0xFF54: "down arrowdown",
    0xFF55: "pageup pgup prior",
    0xFF56: "pagedown pgdn next",
    0xFF57: "end",
    0xFF61: "print printscreen",
    0xFF63: "insert ins",
    0xFF67: "menu contextmenu",
    0xFF7F: "numlock",
    0xFF8D: "kpenter",
    0xFFAA: "kpmultiply",
    0xFFAB: "kpadd",
    0xFFAD: "kpsubtract",
    0xFFAE: "kpdecimal",
    0xFFAF: "kpdivide",
    0xFFE1: "shift shiftl shiftleft",
    0xFFE2: "shiftr shiftright",
    0xFFE3: "ctrl control controll ctrlleft",
    0xFFE4: "controlr ctrlright",
    0xFFE5: "capslock",
    0xFFE9: "alt altl altleft option",
    0xFFEA: "altr altright",
    0xFFEB: "super superl win meta cmd command",
    0xFFFF: "delete del",
}
_PUNCTUATION = {
    "plus": "+", "minus": "-", "equal": "=", "comma": ",", "period": ".", "slash": "/", "backslash": "\\",
    "semicolon": ";", "apostrophe": "'", "grave": "`", "bracketleft": "[", "bracketright": "]",
}  # fmt: skip
_KEYSYMS = (
    {name: keysym for keysym, names in _NAMES.items() for name in names.split()}
    | {name: ord(character) for name, character in _PUNCTUATION.items()}
    | {f"f{number}": 0xFFBD + number for number in range(1, 13)}
    | {f"kp{digit}": 0xFFB0 + digit for digit in range(10)}
)


def parse_chords(keys: str) -> list[list[int]]:
    """`"ctrl+a Delete"` is two chords, each a list of the keys that go down in order."""
    if not (words := keys.replace(" + ", "+").split()):
        raise Refused('Name the keys, such as "ctrl+s" or "Tab Tab Enter".')
    return [_chord(word) for word in words]


def _chord(word: str) -> list[int]:
    names = [*word.split("+")[:-2], "+"] if word == "+" or word.endswith("++") else word.split("+")
    # "ctrl+S" is how a menu prints ctrl+s, whereas the capital letter would bring Shift with it.
    return [_keysym(name.lower() if len(names) > 1 else name) for name in names]


def _keysym(name: str) -> int:
    if len(name) == 1 and name in string.printable:
        return ord(name)
    plain = name.lower().replace("_", "")
    if plain not in _KEYSYMS:
        raise Refused(f"There is no key '{name}'. {nearest(plain, _KEYSYMS)} For text, use the action type.")
    return _KEYSYMS[plain]
