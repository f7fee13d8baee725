import gc


def main() -> None:
    gc.disable()  # Imports make many objects and no garbage. The collector starts again once the command is loaded.
    from tamis import cli

    cli.main()


if __name__ == "__main__":
    main()
