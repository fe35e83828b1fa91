import keras
from shared import report, x, y

keras.utils.set_random_seed(1)
model = keras.Sequential([keras.Input((4,)), keras.layers.Reshape((4, 1)), keras.layers.LSTM(3), keras.layers.Dense(1)])
model.compile("adam", "mse")
for epoch in range(6):
    print(f"Epoch {epoch + 1}/6")
    report(model, model.fit(x, y, shuffle=False, verbose=0))
print("PREDICTS", model(x[:2]).numpy().tolist())
