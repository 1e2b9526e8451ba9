import os

# A developer's own settings must not lead a test to a real server.
for name in list(os.environ):
    if name.startswith("TUPLED_") and name != "TUPLED_BIN":
        del os.environ[name]
