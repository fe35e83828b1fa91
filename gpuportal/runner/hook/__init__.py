"""What runs inside the script's process.

`sitecustomize`, `imports`, `pythons` and `seeding` load before the script. They import next to nothing, since a module
that is already loaded would hide the user's file of the same name. The rest loads only once the script has imported
Keras.
"""
