"""Sends new weights from a trainer to running servers, as only the values that changed."""

from hansa.sync._folder import Folder
from hansa.sync._group import receive, send
from hansa.sync._message import Change, Info, changes, info
from hansa.sync._receiver import Receiver, Relay
from hansa.sync._sender import Sender

__all__ = ["Change", "Folder", "Info", "Receiver", "Relay", "Sender", "changes", "info", "receive", "send"]
