"""A stand-in for adb and the phones behind it: `install_adb(folder).attach()` in `layout.py` makes one.

Commands run in the real mksh with toybox's programs, as on Android. The phone's files lie in a host folder.
"""
