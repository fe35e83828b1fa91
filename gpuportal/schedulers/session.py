"""paramiko's session, set up for gigabytes."""

import socket
import threading

import paramiko

# GCM needs no second pass for a MAC, which halves the cost of a byte. paramiko would choose it last, after 3DES.
_FASTEST = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com")


class Session(paramiko.Transport):
    """Survives a change of keys, which paramiko begins after every 512 MiB.

    While keys change, paramiko makes every sender wait. If a channel closes just then, its own thread wants to answer,
    waits for itself, and ends the connection. So that thread's messages are put off until the new keys stand.
    """

    def __init__(self, link: socket.socket | paramiko.Channel) -> None:
        self._put_off: list[paramiko.Message] = []
        super().__init__(link)
        options = self.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda name: name not in _FASTEST)

    def _send_user_message(self, data: paramiko.Message) -> None:
        if threading.current_thread() is self and not self.clear_to_send.is_set():
            self._put_off.append(data)
        else:
            super()._send_user_message(data)  # type: ignore[misc]

    def _parse_newkeys(self, m: paramiko.Message) -> None:
        super()._parse_newkeys(m)  # type: ignore[misc]
        while self._put_off:
            super()._send_user_message(self._put_off.pop(0))  # type: ignore[misc]
