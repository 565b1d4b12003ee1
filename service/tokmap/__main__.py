from tokmap.cli import main

main(prog_name="tokmap")
