"""`lbc history`: finds the records of the journal that concern a host, an address or an object."""
