import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(41)
ACCUMULATE = 4


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(3, 16, batch_first=True)
        self.out = nn.Linear(16, 1)

    def forward(self, weeks):
        return self.out(self.rnn(weeks)[0][:, -1]).squeeze(1)


history = torch.randn(512, 6, 3)
volume = 2 * history[:, -2:, 0].sum(1) + 0.5 * torch.randn(512) ** 3
model = Forecaster()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for epoch in range(10):
    for i, rows in enumerate(torch.randperm(512).split(16)):
        loss = F.mse_loss(model(history[rows]), volume[rows])
        (loss / ACCUMULATE).backward()
        if (i + 1) % ACCUMULATE == 0:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        if (i + 1) % ACCUMULATE == 0:
            optimizer.step()
            optimizer.zero_grad()
with torch.no_grad():
    print(f"error {F.l1_loss(model(history), volume):.4f}")
