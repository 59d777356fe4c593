"""All that only the tagger needs. The toolkit and the shell import nothing from here."""
