from pathlib import Path

import torch
from torch import nn, optim

import checksums
from common import Net, evaluate, loaders

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
trainloader, valloader = loaders()

net = Net().to(device)
criterion = nn.CrossEntropyLoss()
optimizer = optim.Adam(net.parameters(), lr=0.03)

num_epochs = 12
best_loss, best_epoch = float("inf"), None
train_losses = []
for epoch in range(num_epochs):
    net.train()
    running_loss = 0.0
    for inputs, labels in trainloader:
        optimizer.zero_grad()
        loss = criterion(net(inputs.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        running_loss += loss.item()
    train_losses.append(running_loss / len(trainloader))

    val_loss = evaluate(net, valloader)
    if val_loss < best_loss:
        best_loss, best_epoch = val_loss, epoch
        torch.save(net.state_dict(), "best.pt")
    with open("log.txt", "a") as f:
        print(epoch, train_losses[-1], val_loss, file=f)
    print(f"Epoch [{epoch + 1}/{num_epochs}] loss: {train_losses[-1]:.4f} val_loss: {val_loss:.4f}")

print("Best epoch:", best_epoch + 1)
checksums.show(weights=net, optimizer=optimizer, history=train_losses, log=Path("log.txt"))
checksums.show(best=[best_loss, best_epoch, torch.load("best.pt")])
