import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first, where a user's file may shadow any module.
    if sys.path and sys.path[0] == os.getcwd() and not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    from plotcast.cli.main import main

    main(prog_name="plotcast")
