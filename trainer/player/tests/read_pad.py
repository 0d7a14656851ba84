"""Reads a gamepad through SDL, as most games do, until that pad is unplugged.

It prints each button that is pressed, and then the furthest value of each axis.
"""

import ctypes
import os
import struct

INIT_GAMECONTROLLER = 0x2000
AXIS_MOTION, BUTTON_DOWN, ADDED, REMOVED = 0x650, 0x651, 0x653, 0x654

os.environ["SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS"] = "1"
os.environ["SDL_JOYSTICK_HIDAPI"] = "0"
os.environ["SDL_NO_SIGNAL_HANDLERS"] = "1"
sdl = ctypes.CDLL("libSDL2-2.0.so.0")
sdl.SDL_GameControllerGetStringForButton.restype = ctypes.c_char_p
sdl.SDL_GameControllerGetStringForAxis.restype = ctypes.c_char_p
assert sdl.SDL_Init(INIT_GAMECONTROLLER) == 0
print("ready")

event = ctypes.create_string_buffer(56)
furthest = [0] * 6
while True:
    if not sdl.SDL_PollEvent(event):
        sdl.SDL_Delay(20)
        continue
    kind, _, which, control, value = struct.unpack_from("IIiB3xh", event)
    if kind == ADDED:
        sdl.SDL_GameControllerOpen(which)
    elif kind == BUTTON_DOWN:
        print(sdl.SDL_GameControllerGetStringForButton(control).decode())
    elif kind == AXIS_MOTION:
        furthest[control] = max(furthest[control], value, key=abs)
    elif kind == REMOVED:
        break

names = [sdl.SDL_GameControllerGetStringForAxis(axis).decode() for axis in range(6)]
print(*(f"{name}={value / 32767:.2f}" for name, value in zip(names, furthest, strict=True)))
