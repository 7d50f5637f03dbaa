from streamvcr.cli import main

main(prog_name="streamvcr")
