"""The engine behind `Dataset`: plans choose records, and a `Reader` reads and decodes them."""
