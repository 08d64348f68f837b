from meterwatch.cli import main

main()
