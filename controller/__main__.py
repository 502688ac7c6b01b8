from controller.commands.cli import main

main(prog_name="lbc")
