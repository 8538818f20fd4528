import os

from toddle.core.user_folders import hide_from_libraries

if __name__ == "__main__":
    hide_from_libraries(os.getcwd())  # `python -m` puts it first on the path.
    from toddle.cli import main

    main()
