"""The SHA-256 of downloads, by address, for those whose publisher's own bytes are on record.

MovieLens's and MNIST's are as TensorFlow Datasets records them, and California's as scikit-learn
does. Every data set, with a checksum or not, is also checked against its published counts.
"""

_MOVIELENS = "https://files.grouplens.org/datasets/movielens/ml-"
_MNIST = "https://www.cs.toronto.edu/~larocheh/public/datasets/binarized_mnist/binarized_mnist_"
_OUTCOMES = "https://physionet.org/files/challenge-2012/1.0.0/Outcomes-"
_CALIFORNIA = "https://ndownloader.figshare.com/files/5976036"

SHA256 = {
    f"{_MOVIELENS}100k.zip": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    f"{_MOVIELENS}1m.zip": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    f"{_MOVIELENS}20m.zip": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    f"{_MOVIELENS}25m.zip": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    f"{_MNIST}train.amat": "ad693b29f94c14277b095f5238ddefbbdaaae0939789dd2f4f0205278cee3e4d",
    f"{_MNIST}valid.amat": "1de3d397c40fe8eeb33dafd4099a1f665ec01e96d9be234aaeeac8a34930e2e2",
    f"{_MNIST}test.amat": "e6687bfea3f820c174f33b7865140b2a2dd2930ef786f35d45795fc193b5ab2c",
    f"{_OUTCOMES}a.txt": "2613ea60ccda29f87571a7d6b09ad130858a8ccd66325bd073365925026883c2",
    f"{_OUTCOMES}b.txt": "1305f29734da374a809483229a99f33a9230aa8d4fa74b1a2d6ad788136423d5",
    f"{_OUTCOMES}c.txt": "0b32dcb7753c0f18f2f5fde498a28618b8879c5e527ce0dae8ad120dd7e205c9",
    _CALIFORNIA: "aaa5c9a6afe2225cc2aed2723682ae403280c4a3695a2ddda4ffb5d8215ea681",
}
