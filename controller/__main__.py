from controller.cli import main

main(prog_name="lbc")
