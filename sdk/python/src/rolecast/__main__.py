"""`python -m rolecast` is the command that the package carries."""

import os
import sys

from ._connection import find_binary

binary = find_binary()
os.execvp(binary, [binary, *sys.argv[1:]])
