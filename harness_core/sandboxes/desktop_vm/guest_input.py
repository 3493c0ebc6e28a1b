"""Runs inside the virtual machine: sends the inputs given as JSON through the X server's test extension.

It uses python-xlib, on which the guest's pyautogui is built. pyautogui itself skips all that is not ASCII.
"""

import json
import sys
import time
from typing import Any

from Xlib import XK, X
from Xlib.display import Display
from Xlib.ext.xtest import fake_input

_SPECIAL = {"\n": XK.XK_Return, "\t": XK.XK_Tab}
_UNICODE_KEYSYMS = 0x01000000
_KEY_SECONDS = 0.01
# A program looks a key up when it handles the press, so a borrowed key keeps its meaning for a moment.
_BORROW_SECONDS = 0.1


def press(display: Display, keysym: int, down: bool) -> bool:
    """False if the keyboard has no such key, plain or with Shift."""
    for keycode, level in display.keysym_to_keycodes(keysym):
        if level <= 1:
            keycodes = [display.keysym_to_keycode(XK.XK_Shift_L), keycode] if level else [keycode]
            for each in keycodes if down else reversed(keycodes):
                fake_input(display, X.KeyPress if down else X.KeyRelease, each)
            return True
    return False


def type_on_spare_key(display: Display, keysym: int) -> None:
    first, last = display.display.info.min_keycode, display.display.info.max_keycode
    keys = display.get_keyboard_mapping(first, last - first + 1)
    keycode = first + max(range(len(keys)), key=lambda index: (not any(keys[index]), index))
    display.change_keyboard_mapping(keycode, [(keysym, keysym)])
    fake_input(display, X.KeyPress, keycode)
    fake_input(display, X.KeyRelease, keycode)
    display.sync()
    time.sleep(_BORROW_SECONDS)
    display.change_keyboard_mapping(keycode, [keys[keycode - first]])


def type_text(display: Display, text: str) -> None:
    for character in text:
        point = ord(character)
        keysym = _SPECIAL.get(character, point if point < 0x100 else _UNICODE_KEYSYMS + point)
        if not (press(display, keysym, True) and press(display, keysym, False)):
            type_on_spare_key(display, keysym)
        display.sync()
        time.sleep(_KEY_SECONDS)


def send(display: Display, kind: str, *values: Any) -> None:
    if kind == "Move":
        fake_input(display, X.MotionNotify, x=values[0], y=values[1])
    elif kind == "Button":
        fake_input(display, X.ButtonPress if values[1] else X.ButtonRelease, values[0])
    elif kind == "KeyInput":
        press(display, *values)
    elif kind == "Text":
        type_text(display, *values)
    else:
        time.sleep(*values)
    display.sync()


if __name__ == "__main__":
    connection = Display()
    for each in json.load(sys.stdin):
        send(connection, *each)
