"""Each Python process that a test starts reads this first.

Most are short-lived, and would spend a quarter of their time seeking garbage among their imports.
"""

import atexit
import gc

gc.set_threshold(50_000)
# Registered first, so it runs last: the other exit handlers see the process as usual.
atexit.register(gc.freeze)
