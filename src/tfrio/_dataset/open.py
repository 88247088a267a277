from tfrio._dataset.dataset import open as open
