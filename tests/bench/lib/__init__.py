"""The library beside other thread pools."""
