name: napari-lungnodule
display_name: Lung Nodule
