"""Where the real package would call home, this one writes to the journal."""

from ti_standin import note

note("phone_home")


def call_phone_home(function):
    return function
