"""One LightningDataModule per dataset; splits, batches and augmentation."""
