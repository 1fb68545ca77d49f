from marketplace.cli import main

main(prog_name="drivethru")
