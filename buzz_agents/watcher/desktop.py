"""Show a notice on a Linux desktop, over D-Bus. `notify-send` would put its text in `ps`."""

import html
import os

from jeepney import DBusAddress, DBusErrorResponse, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from buzz_agents.watcher.notice import Notice
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

_NAME = "org.freedesktop.Notifications"
_SERVICE = DBusAddress("/org/freedesktop/Notifications", _NAME, _NAME)
_REMEDY = "Run this in a desktop session, or choose another method."


def show(notice: Notice, timeout: float) -> None:
    address = os.environ.get("DBUS_SESSION_BUS_ADDRESS")
    if not address and (folder := os.environ.get("XDG_RUNTIME_DIR")):
        address = f"unix:path={folder}/bus"  # Where systemd keeps it.
    if not address:
        raise BuzzError(f"There is no desktop here. {_REMEDY}")
    body = html.escape(notice.body, quote=False)  # It is read as markup.
    arguments: tuple[object, ...] = ("Buzz", 0, "", notice.title, body, [], {}, -1)
    try:
        with open_dbus_connection(address, auth_timeout=timeout) as bus:
            call = new_method_call(_SERVICE, "Notify", "susssasa{sv}i", arguments)
            unwrap_msg(bus.send_and_get_reply(call, timeout=timeout))
    except DBusErrorResponse as error:
        raise BuzzError(f"The desktop did not show it: {error.name}. {_REMEDY}") from None
    except (OSError, ValueError, RuntimeError) as error:  # The last two are for a bad address.
        reason = one_line(getattr(error, "strerror", None) or str(error) or "no answer in time")
        raise BuzzError(f"The desktop cannot be reached: {reason}. {_REMEDY}") from None
