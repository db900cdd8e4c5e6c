"""Every interpreter that the tests start runs this. Torch's import makes a million lasting objects,
and walking through them, during the import and again at exit, is a third of a short run."""

import atexit
import gc

gc.set_threshold(*gc.get_threshold()[:2], 1000)
atexit.register(gc.freeze)
