from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from support import require

import dl3dmm


def turned(head, yaw_deg):
    return head.mean @ Rotation.from_euler("y", yaw_deg, degrees=True).as_matrix().T


@pytest.mark.parametrize("triangle", [[0, 1, 2], [2, 1, 0]])
def test_a_triangle_hides_what_is_behind_it_whichever_way_it_faces(triangle):
    vertices = [[0, 0, 0], [9, 0, 0], [0, 9, 0], [1, 1, 5], [1, 1, -5], [8, 8, 5], [2, 2, 0.2]]
    assert dl3dmm.visible_vertices(vertices, [triangle]).tolist() == [1, 1, 1, 0, 1, 1, 0]
    assert dl3dmm.visible_vertices(vertices, [triangle], [3, 6], tolerance=0.3).tolist() == [0, 1]


def test_the_nose_hides_the_far_canthus(head):
    # Positive yaw turns the nose to image left, across the subject's right eye.
    meshes = np.stack([turned(head, yaw) for yaw in (0, 65, -65, 180)])
    expected = [[1, 1], [0, 1], [1, 0], [0, 0]]
    assert dl3dmm.visible_vertices(meshes, head.triangles, head.canthi).tolist() == expected
    assert dl3dmm.hidden_point_removal(meshes[:3], exponent=3)[:, head.canthi].tolist() == expected[:3]


def test_a_lid_fold_alone_does_not_hide_a_canthus(head):
    fold = head.mean[head.canthi[0]] + np.array([[-2, -2, -1], [2, -2, -1], [0, 2, -1]], np.float32)
    triangles = np.vstack([head.triangles, len(head.mean) + np.arange(3)])
    folded = replace(head, mean=np.vstack([head.mean, fold]), triangles=triangles)
    fit = dl3dmm.fit_points(head.mean_landmarks, 5 * head.mean_landmarks[:, :2])
    assert not dl3dmm.visible_vertices(folded.mean, triangles, head.canthi)[0]
    assert fit.visible(folded, only=head.canthi).all() and fit.visible(folded)[head.canthi].all()


def test_a_few_vertices_get_the_whole_mesh_s_answer(head):
    meshes = head.mean @ Rotation.random(10, random_state=0).as_matrix().mT
    whole = dl3dmm.visible_vertices(meshes, head.triangles)
    for count in (0, 1, 2, 300):
        only = np.random.default_rng(count).integers(len(head.mean), size=count)
        np.testing.assert_array_equal(dl3dmm.visible_vertices(meshes, head.triangles, only), whole[:, only])


def test_agrees_with_open3d_over_all_rotations(head):
    try:
        import open3d
    except (ImportError, OSError) as error:
        require(False, f"Open3D, or a system library that it needs, is missing: {error}")

    shapes = head.shape(np.random.default_rng(0).normal(size=(20, head.n_components)))
    for mesh in (shapes @ Rotation.random(20, random_state=0).as_matrix().mT).astype(np.float32):
        scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(mesh, head.triangles.astype(np.uint32))
        rays = np.hstack([mesh, np.full_like(mesh, (0, 0, -1))])
        hidden = scene.test_occlusions(rays, tnear=0.3, nthreads=1).numpy()
        assert (dl3dmm.visible_vertices(mesh, head.triangles, tolerance=0.3) != hidden).mean() >= 0.999


@pytest.mark.parametrize(
    ("options", "step_mm"), [({}, 2.8), ({"ring_mm": 1.7}, 1.7), ({"protocol": "paper"}, None)]
)
def test_rings_match_scipy_s_shortest_paths(head, options, step_mm):
    a, b = np.unique(head.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=0).T
    graph = coo_array((np.linalg.norm(head.mean[a] - head.mean[b], axis=1), (a, b)), (len(head.mean),) * 2)
    distance = dijkstra(graph, directed=False, indices=head.canthi, unweighted=step_mm is None) / (
        step_mm or 1
    )
    regions = dl3dmm.canthus_regions(head, **options)
    assert regions.ring_mm == step_mm
    for side, k in np.ndindex(2, 4):
        np.testing.assert_array_equal(regions.rings[side][k], np.flatnonzero(distance[side] <= k + 1))


def test_default_rings_have_about_the_paper_s_areas(head):
    areas = [ConvexHull(head.mean[ring, :2]).volume for ring in dl3dmm.canthus_regions(head).rings[0][1:]]
    np.testing.assert_allclose(areas, (51, 110, 191), rtol=0.25)


def test_hulls_match_qhull(head):
    regions = dl3dmm.canthus_regions(head)
    meshes = (head.mean @ Rotation.random(5, random_state=2).as_matrix().mT).astype(np.float32)
    hulls = regions.hulls(meshes)
    assert hulls.shape == (5, 2, 4, regions.hull_points, 2)
    for item, side, k in np.ndindex(hulls.shape[:3]):
        points = meshes[item, regions.rings[side][k], :2]
        corners = points[ConvexHull(points).vertices]
        corners = np.roll(corners, -corners[:, 0].argmin(), axis=0)
        np.testing.assert_array_equal(hulls[item, side, k, : len(corners)], corners)
        assert np.isnan(hulls[item, side, k, len(corners) :]).all()


def test_a_ring_narrower_than_an_edge_is_the_canthus_alone(head):
    hulls = dl3dmm.canthus_regions(head, ring_mm=0.01).hulls(head.mean)
    np.testing.assert_array_equal(hulls[:, 3, 0], head.mean[head.canthi, :2])
    with pytest.raises(ValueError, match="more than 0 mm"):
        dl3dmm.canthus_regions(head, ring_mm=0)
